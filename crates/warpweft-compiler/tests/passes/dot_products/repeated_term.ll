; RUN: dot_products on sm_80
; A dot product that is added to itself counts twice.
;
; CHECK: asm "dp4a
; CHECK: %twice = add i32

define i32 @test(ptr addrspace(1) %p, i32 %word, i32 %start) {
entry:
  %at0 = getelementptr inbounds i8, ptr addrspace(1) %p, i64 0
  %byte0 = load i8, ptr addrspace(1) %at0, align 4
  %a0 = zext i8 %byte0 to i32
  %top0 = shl i32 %word, 24
  %b0 = ashr i32 %top0, 24
  %product0 = mul nsw i32 %a0, %b0
  %sum0 = add i32 %start, %product0
  %at1 = getelementptr inbounds i8, ptr addrspace(1) %p, i64 1
  %byte1 = load i8, ptr addrspace(1) %at1, align 1
  %a1 = zext i8 %byte1 to i32
  %top1 = shl i32 %word, 16
  %b1 = ashr i32 %top1, 24
  %product1 = mul nsw i32 %b1, %a1
  %sum1 = add i32 %sum0, %product1
  %at2 = getelementptr inbounds i8, ptr addrspace(1) %p, i64 2
  %byte2 = load i8, ptr addrspace(1) %at2, align 1
  %a2 = zext i8 %byte2 to i32
  %top2 = shl i32 %word, 8
  %b2 = ashr i32 %top2, 24
  %product2 = mul nsw i32 %a2, %b2
  %sum2 = add i32 %sum1, %product2
  %at3 = getelementptr inbounds i8, ptr addrspace(1) %p, i64 3
  %byte3 = load i8, ptr addrspace(1) %at3, align 1
  %a3 = zext i8 %byte3 to i32
  %b3 = ashr i32 %word, 24
  %product3 = mul nsw i32 %a3, %b3
  %sum3 = add i32 %sum2, %product3
  %twice = add i32 %sum3, %sum3
  ret i32 %twice
}
