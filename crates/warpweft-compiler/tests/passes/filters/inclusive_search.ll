; RUN: filters on sm_80
; The search of `a..=b` goes back to the header of the `for`, here along two edges of a switch.
;
; CHECK: search:
; CHECK-NOT: phi
; CHECK: more:
; CHECK-NOT: label %search
;
; LEAVE: The test of the range is read after the loop, where the next index has now moved on.
; EDIT: ret i1 false => ret i1 %is_past
; LEAVE: The search takes longer steps.
; EDIT: add nuw i32 %k, 1 => add nuw i32 %k, 2
; LEAVE: The two tests differ in sign.
; EDIT: icmp uge => icmp sge

declare void @use(i32)
declare i8 @kind(i32)

define i1 @test(i32 %start, i32 %end) {
entry:
  br label %outer
outer:
  %i = phi i32 [ %start, %entry ], [ %joined, %body ]
  %is_exhausted = phi i1 [ false, %entry ], [ %is_last, %body ]
  %is_past = icmp ugt i32 %i, %end
  %is_done = select i1 %is_exhausted, i1 true, i1 %is_past
  br i1 %is_done, label %exit, label %search
search:
  %k = phi i32 [ %i, %outer ], [ %next, %more ], [ %next, %more ]
  %is_last = icmp uge i32 %k, %end
  br i1 %is_last, label %last, label %more
more:
  %next = add nuw i32 %k, 1
  %kind = call i8 @kind(i32 %k)
  switch i8 %kind, label %body [ i8 1, label %search i8 7, label %search ]
last:
  %last_kind = call i8 @kind(i32 %k)
  switch i8 %last_kind, label %body [ i8 1, label %exit i8 7, label %exit ]
body:
  %joined = phi i32 [ %next, %more ], [ %k, %last ]
  call void @use(i32 %k)
  br label %outer
exit:
  ret i1 false
}
