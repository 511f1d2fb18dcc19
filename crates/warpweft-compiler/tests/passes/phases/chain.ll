; RUN: phases on sm_80
; A loop over two ranges in a row becomes two loops, and the flag that tells them apart goes.
;
; CHECK-NOT: phi i1
; CHECK: load float
; CHECK-NOT: phi i1
; CHECK: load float
; CHECK-NOT: phi i1
;
; LEAVE: The first range may go on after the second has started.
; EDIT: [ %is_first, %body ] => [ %is_negative, %body ]
; LEAVE: The threads of a warp must not run different copies of a call.
; EDIT: %more = fadd => call void @meet() %more = fadd

declare void @meet() convergent

define float @test(ptr %a, i64 %gap, i64 %n) {
entry:
  br label %loop
loop:
  %has_first = phi i1 [ true, %entry ], [ %is_first, %body ]
  %i = phi i64 [ 0, %entry ], [ %next_i, %body ]
  %j = phi i64 [ %gap, %entry ], [ %next_j, %body ]
  %sum = phi float [ 0.0, %entry ], [ %more, %body ]
  %is_below = icmp ult i64 %i, %gap
  %is_first = select i1 %has_first, i1 %is_below, i1 false
  br i1 %is_first, label %first, label %second
first:
  %after_i = add i64 %i, 1
  br label %body
second:
  %after_j = add i64 %j, 1
  %is_left = icmp ult i64 %j, %n
  br i1 %is_left, label %body, label %exit
body:
  %next_i = phi i64 [ %after_i, %first ], [ %i, %second ]
  %next_j = phi i64 [ %j, %first ], [ %after_j, %second ]
  %index = phi i64 [ %i, %first ], [ %j, %second ]
  %from = getelementptr inbounds float, ptr %a, i64 %index
  %value = load float, ptr %from
  %more = fadd float %sum, %value
  %is_negative = fcmp olt float %more, 0.0
  br label %loop
exit:
  ret float %sum
}
