; RUN: carry_chains on sm_80
; Products are summed in 128 bits, and the overflows are counted in a third word, as in Comba's method.
;
; CHECK-NOT: icmp
; CHECK: asm "mad.lo.cc.u32
; CHECK-NOT: icmp
; CHECK-NOT: mul
;
; LEAVE: The comparisons are of unrelated values, and are only counted.
; EDIT: add i128 %start, %p => xor i128 %start, %p
; EDIT: add i128 %first, %q => xor i128 %first, %q

declare void @use(i128, i64)

define void @test(i128 %start, i64 %count, i64 %a, i64 %b, i64 %c) {
entry:
  %a.wide = zext i64 %a to i128
  %b.wide = zext i64 %b to i128
  %c.wide = zext i64 %c to i128
  %p = mul nuw i128 %a.wide, %b.wide
  %first = add i128 %start, %p
  %first_wraps = icmp ult i128 %first, %start
  %q = mul nuw i128 %a.wide, %c.wide
  %second = add i128 %first, %q
  %second_wraps = icmp ult i128 %second, %first
  %x = zext i1 %first_wraps to i64
  %y = zext i1 %second_wraps to i64
  %partial = add i64 %count, %x
  %top = add i64 %partial, %y
  call void @use(i128 %second, i64 %top)
  ret void
}
