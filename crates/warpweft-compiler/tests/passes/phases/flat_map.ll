; RUN: phases on sm_80
; A loop that fetches an inner range whenever the last has run out becomes a loop within a loop.
;
; CHECK-NOT: undef
; CHECK: load float
; CHECK-NOT: undef
;
; LEAVE: All its state has a value from the start, so it was written as one loop on purpose.
; EDIT: [ undef, %entry ], [ %next, %body ] => [ 0, %entry ], [ %next, %body ]
; EDIT: [ undef, %entry ], [ %own_end, %body ] => [ 0, %entry ], [ %own_end, %body ]
; LEAVE: It may start on either way.
; EDIT: [ true, %entry ] => [ %is_fresh, %entry ]

define float @test(ptr %a, ptr %ends, i64 %rows, i1 %is_fresh) {
entry:
  br label %loop
loop:
  %is_first = phi i1 [ true, %entry ], [ false, %body ]
  %i = phi i64 [ undef, %entry ], [ %next, %body ]
  %end = phi i64 [ undef, %entry ], [ %own_end, %body ]
  %row = phi i64 [ 0, %entry ], [ %own_row, %body ]
  %sum = phi float [ 0.0, %entry ], [ %more, %body ]
  %is_spent = icmp uge i64 %i, %end
  %needs_row = select i1 %is_first, i1 true, i1 %is_spent
  br i1 %needs_row, label %search, label %body
search:
  %is_left = icmp ult i64 %row, %rows
  br i1 %is_left, label %fetch, label %exit
fetch:
  %place = getelementptr inbounds i64, ptr %ends, i64 %row
  %new_end = load i64, ptr %place
  %next_row = add i64 %row, 1
  br label %body
body:
  %own = phi i64 [ %i, %loop ], [ 0, %fetch ]
  %own_end = phi i64 [ %end, %loop ], [ %new_end, %fetch ]
  %own_row = phi i64 [ %row, %loop ], [ %next_row, %fetch ]
  %from = getelementptr inbounds float, ptr %a, i64 %own
  %value = load float, ptr %from
  %more = fadd float %sum, %value
  %next = add i64 %own, 1
  br label %loop
exit:
  ret float %sum
}
