; RUN: carry_chains on sm_80
; A subtraction of two words, as `borrowing_sub` leaves it, is one chain that adds complements and starts with a carry.
;
; CHECK-NOT: icmp
; CHECK: asm "add.cc.u32 $0, 1, 4294967295;{{.*}}addc.cc.u32 $4, {{.*}}addc.u32 $5, 0, 0;"
; CHECK-NOT: icmp
; CHECK-NOT: asm
;
; LEAVE: The comparisons are not those of the subtractions.
; EDIT: icmp ult i64 %a0, %b0 => icmp slt i64 %a0, %b0
; EDIT: icmp ult i64 %a1, %b1 => icmp ult i64 %a1, %b0
; EDIT: icmp ult i64 %partial, %borrow => icmp ult i64 %partial, %a0

declare void @use(i64, i64, i1)

define void @test(i64 %a0, i64 %a1, i64 %b0, i64 %b1) {
entry:
  %low = sub i64 %a0, %b0
  %is_less = icmp ult i64 %a0, %b0
  %borrow = zext i1 %is_less to i64
  %partial = sub i64 %a1, %b1
  %first = icmp ult i64 %a1, %b1
  %high = sub i64 %partial, %borrow
  %second = icmp ult i64 %partial, %borrow
  %either = or i1 %first, %second
  call void @use(i64 %low, i64 %high, i1 %either)
  ret void
}
