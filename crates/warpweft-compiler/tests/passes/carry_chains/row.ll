; RUN: carry_chains on sm_80
; A number of two words is multiplied by a word, and added to another. The carry between the words is never computed.
;
; CHECK-NOT: i128
; CHECK: asm "mad.lo.cc.u32 {{.*}}madc.hi.cc.u32 {{.*}}madc.lo.cc.u32 {{.*}}madc.hi
; CHECK-NOT: i128
; CHECK: asm "add.cc.u32 {{.*}}addc.cc.u32 {{.*}}addc.u32 {{.*}}"=&r,=&r,
; CHECK-NOT: i128
;
; LEAVE: Nothing is added to the products, which ptxas does well enough.
; EDIT: add nuw i128 %low_product, %t0.wide => xor i128 %low_product, %t0.wide
; EDIT: add nuw i128 %high_product, %t1.wide => xor i128 %high_product, %t1.wide
; EDIT: add nuw i128 %partial, %carry => xor i128 %partial, %carry
; LEAVE: The programmer's own PTX passes a carry from one statement to the next.
; EDIT: ret void => call void asm sideeffect "addc.u32 %r1, 0, 0;", ""() ret void
; LEAVE: A factor is signed, and ptxas multiplies those in fewer steps.
; EDIT: zext i64 %b => sext i64 %b

declare void @use(i64, i64, i64)

define void @test(i64 %a0, i64 %a1, i64 %b, i64 %t0, i64 %t1) {
entry:
  %a0.wide = zext i64 %a0 to i128
  %a1.wide = zext i64 %a1 to i128
  %b.wide = zext i64 %b to i128
  %t0.wide = zext i64 %t0 to i128
  %t1.wide = zext i64 %t1 to i128
  %low_product = mul nuw i128 %a0.wide, %b.wide
  %low = add nuw i128 %low_product, %t0.wide
  %carry = lshr i128 %low, 64
  %high_product = mul nuw i128 %a1.wide, %b.wide
  %partial = add nuw i128 %high_product, %t1.wide
  %high = add nuw i128 %partial, %carry
  %top = lshr i128 %high, 64
  %r0 = trunc i128 %low to i64
  %r1 = trunc i128 %high to i64
  %r2 = trunc nuw i128 %top to i64
  call void @use(i64 %r0, i64 %r1, i64 %r2)
  ret void
}
