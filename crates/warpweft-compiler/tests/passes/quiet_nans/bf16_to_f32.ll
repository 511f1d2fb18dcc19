; RUN: quiet_nans on sm_80
; A `bf16` that goes straight into arithmetic needs no test for a NaN.
;
; CHECK-NOT: select
; CHECK: fadd
;
; LEAVE: The program can see the NaN's bits.
; EDIT: ret float %sum => ret float %number
; LEAVE: The test is not the one for a NaN.
; EDIT: 32640 => 32000

define float @test(i16 %bits, float %other) {
  %magnitude = and i16 %bits, 32767
  %is_nan = icmp ugt i16 %magnitude, 32640
  %quiet = or i16 %bits, 64
  %chosen = select i1 %is_nan, i16 %quiet, i16 %bits
  %wide = zext i16 %chosen to i32
  %shifted = shl i32 %wide, 16
  %number = bitcast i32 %shifted to float
  %sum = fadd float %number, %other
  ret float %sum
}
