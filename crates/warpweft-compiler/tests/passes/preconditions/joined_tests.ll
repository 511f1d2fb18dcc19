; RUN: preconditions on sm_80
; An `or` that is below a limit bounds both its operands.
;
; CHECK-NOT: @panic
; CHECK: needs
;
; LEAVE: The comparison is signed, so a negative operand hides the other.
; EDIT: icmp ult i32 %both => icmp slt i32 %both

declare void @panic(i32) noreturn

define void @test(ptr addrspace(1) %a, i32 %a.len, i32 %n, i32 %other) {
entry:
  %word = load i32, ptr addrspace(1) %a
  %index = lshr i32 %word, 1
  %both = or i32 %index, %other
  %is_small = icmp ult i32 %both, %n
  br i1 %is_small, label %small, label %exit
small:
  %is_inside = icmp ult i32 %index, %a.len
  br i1 %is_inside, label %exit, label %outside
outside:
  call void @panic(i32 %index)
  unreachable
exit:
  ret void
}
