; RUN: filters on sm_80
; A loop whose ways round advance its counter alike gets one latch.
;
; CHECK-NOT: br i1 %is_kept, label %body, label %loop
; CHECK: ret void
;
; LEAVE: The ways round advance the counter differently.
; EDIT: [ %next, %body ] => [ %n, %body ]

declare void @use(i64)
declare i1 @keeps(i64)

define void @test(i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %test ], [ %next, %body ]
  %is_done = icmp eq i64 %i, %n
  br i1 %is_done, label %exit, label %test
test:
  %next = add i64 %i, 1
  %is_kept = call i1 @keeps(i64 %i)
  br i1 %is_kept, label %body, label %loop
body:
  call void @use(i64 %i)
  br label %loop
exit:
  ret void
}
