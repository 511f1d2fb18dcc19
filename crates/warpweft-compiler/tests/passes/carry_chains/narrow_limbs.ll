; RUN: carry_chains on sm_80
; Limbs of 32 bits are added in 64, and each sum's high half is the next one's carry.
;
; CHECK-NOT: i64
; CHECK: asm "add.cc.u32 $0, {{.*}}addc.cc.u32 $1, {{.*}}addc.u32 $2,
; CHECK-NOT: i64
;
; LEAVE: The shifts are not by whole digits, as in a hash.
; EDIT: lshr i64 %s0, 32 => lshr i64 %s0, 29
; EDIT: lshr i64 %s1, 32 => lshr i64 %s1, 29
;
; LEAVE: The sums make an index, and have no carries to pass on.
; EDIT: lshr i64 %s0, 32 => mul i64 %s0, %s0
; EDIT: add i64 %p2, %c1 => add i64 %p2, %s1
; EDIT: call void @use(i32 %r0, i32 %r1, i32 %r2) => call void @index(i64 %s2)

declare void @use(i32, i32, i32)
declare void @index(i64)

define void @test(i32 %a0, i32 %a1, i32 %a2, i32 %b0, i32 %b1, i32 %b2) {
entry:
  %x0 = zext i32 %a0 to i64
  %x1 = zext i32 %a1 to i64
  %x2 = zext i32 %a2 to i64
  %y0 = zext i32 %b0 to i64
  %y1 = zext i32 %b1 to i64
  %y2 = zext i32 %b2 to i64
  %s0 = add i64 %x0, %y0
  %c0 = lshr i64 %s0, 32
  %p1 = add i64 %x1, %y1
  %s1 = add i64 %p1, %c0
  %c1 = lshr i64 %s1, 32
  %p2 = add i64 %x2, %y2
  %s2 = add i64 %p2, %c1
  %r0 = trunc i64 %s0 to i32
  %r1 = trunc i64 %s1 to i32
  %r2 = trunc i64 %s2 to i32
  call void @use(i32 %r0, i32 %r1, i32 %r2)
  ret void
}
