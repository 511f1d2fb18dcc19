; RUN: counters on sm_80
; The sum now overflows where the loop ends, so a call that reads it no longer says that it is defined.
;
; CHECK-NOT: zext
; CHECK: call i32 @llvm.umin.i32

declare void @use(i32)

define void @test(i32 %start, i32 %end, i32 %most) {
entry:
  br label %loop
loop:
  %i = phi i32 [ %start, %entry ], [ %next, %loop ]
  call void @use(i32 %i)
  %is_below = icmp ult i32 %i, %end
  %step = zext i1 %is_below to i32
  %sum = add nuw i32 %i, %step
  %next = call noundef i32 @llvm.umin.i32(i32 %sum, i32 %most)
  br i1 %is_below, label %loop, label %exit
exit:
  ret void
}
