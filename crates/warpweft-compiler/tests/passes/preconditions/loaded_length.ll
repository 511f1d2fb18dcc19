; RUN: preconditions on sm_80
; A check of a thread's index against a length from the arguments becomes a precondition.
;
; CHECK-NOT: label %fail
;
; LEAVE: The length is loaded, and only an empty launch could pass whatever it is.
; EDIT: add i32 %a.len, 0 => load i32, ptr %a

declare void @panic() noreturn

define void @test(ptr %a, i32 %a.len, i32 %count) {
entry:
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %has_work = icmp ult i32 %block, %count
  br i1 %has_work, label %work, label %exit
work:
  %len = add i32 %a.len, 0
  %is_inside = icmp ult i32 %block, %len
  br i1 %is_inside, label %inside, label %fail
inside:
  store i32 %block, ptr %a
  br label %exit
fail:
  call void @panic()
  unreachable
exit:
  ret void
}
