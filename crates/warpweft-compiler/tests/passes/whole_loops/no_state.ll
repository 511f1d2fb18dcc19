; RUN: whole_loops on sm_80
; A loop that carries nothing, and whose test is known to fail, runs once.
;
; CHECK: store volatile
; CHECK-NOT: br

define void @test(ptr %out) "nvvm.maxntid"="64" {
entry:
  br label %loop
loop:
  store volatile i32 1, ptr %out
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %again = icmp eq i32 %thread, 64
  br i1 %again, label %loop, label %exit
exit:
  ret void
}
