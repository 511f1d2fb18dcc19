; RUN: carry_chains on sm_80
; LLVM has sunk the differences of a conditional subtraction into a branch. They come from the chain that finds the borrow.
;
; CHECK: asm "add.cc.u32 $0, 1, 4294967295;{{.*}}addc.u32 $5, 0, 0;"
; CHECK: subtract:
; CHECK-NOT: asm
; CHECK-NOT: sub i64
; CHECK-NOT: sub nuw
; CHECK: ret void

declare void @use(i64, i64)

define void @test(i64 %a0, i64 %a1, i64 %b0, i64 %b1) {
entry:
  %is_less = icmp ult i64 %a0, %b0
  %borrow = zext i1 %is_less to i64
  %partial = sub i64 %a1, %b1
  %first = icmp ult i64 %a1, %b1
  %second = icmp ult i64 %partial, %borrow
  %either = or i1 %first, %second
  br i1 %either, label %end, label %subtract

subtract:
  %low = sub i64 %a0, %b0
  %high = sub nuw i64 %partial, %borrow
  call void @use(i64 %low, i64 %high)
  br label %end

end:
  ret void
}
