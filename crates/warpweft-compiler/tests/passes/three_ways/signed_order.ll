; RUN: three_ways on sm_80
; A switch on the order of two signed numbers becomes signed comparisons of them.
;
; CHECK-NOT: scmp
; CHECK: icmp sgt i32 %a, %b
; CHECK-NOT: switch
; CHECK: icmp slt i32 %a, %b
; CHECK-NOT: switch
;
; LEAVE: The number is no ordering.
; EDIT: call i8 @llvm.scmp.i8.i32 => call i8 @other
; LEAVE: The switch is on something made from the ordering.
; EDIT: switch i8 %order => %twice = mul i8 %order, %order switch i8 %twice

declare i8 @other(i32, i32)
declare void @less()
declare void @equal()
declare void @greater()

define void @test(i32 %a, i32 %b) {
entry:
  %order = call i8 @llvm.scmp.i8.i32(i32 %a, i32 %b)
  switch i8 %order, label %greater [ i8 -1, label %less i8 0, label %equal ]
less:
  call void @less()
  ret void
equal:
  call void @equal()
  ret void
greater:
  call void @greater()
  ret void
}
