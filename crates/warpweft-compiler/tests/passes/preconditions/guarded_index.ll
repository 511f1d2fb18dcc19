; RUN: preconditions on sm_80
; A check on a thread's index becomes a precondition on the limit that guards it.
;
; CHECK-NOT: @panic
; CHECK: needs n <= a.len()
;
; LEAVE: The index comes from memory.
; EDIT: %index = zext i32 %thread to i64 => %index = load i64, ptr addrspace(1) %a
; LEAVE: A guard that gives no bound may be just what keeps the index inside.
; EDIT: %is_mine = icmp slt i32 %thread, %n => %rest = urem i32 %thread, 3 %is_mine = icmp eq i32 %rest, 0

declare void @panic(i64) noreturn

define void @test(ptr addrspace(1) %a, i32 %a.len, i32 %n) {
entry:
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %is_mine = icmp slt i32 %thread, %n
  br i1 %is_mine, label %mine, label %exit
mine:
  %index = zext i32 %thread to i64
  %len = zext i32 %a.len to i64
  %is_inside = icmp ult i64 %index, %len
  br i1 %is_inside, label %inside, label %outside
inside:
  %to = getelementptr inbounds i32, ptr addrspace(1) %a, i64 %index
  store i32 0, ptr addrspace(1) %to
  br label %exit
outside:
  call void @panic(i64 %index)
  unreachable
exit:
  ret void
}
