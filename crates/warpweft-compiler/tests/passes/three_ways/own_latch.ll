; RUN: three_ways on sm_80
; The switch ends its own loop, so the block that is split is its own predecessor.
;
; CHECK-NOT: ucmp
; CHECK: icmp ugt i64 {{.*}}, %b
; CHECK-NOT: switch

declare i64 @step(i64)

define i64 @test(i64 %a, i64 %b) {
entry:
  br label %loop
loop:
  %i = phi i64 [ %a, %entry ], [ %next, %loop ]
  %next = call i64 @step(i64 %i)
  %order = call i8 @llvm.ucmp.i8.i64(i64 %next, i64 %b)
  switch i8 %order, label %exit [ i8 -1, label %loop i8 0, label %found ]
found:
  %last = call i64 @step(i64 0)
  ret i64 %last
exit:
  ret i64 %i
}
