; Unrolling would put the root next to the division, and the back end would then merge the two.
; RUN: settled_floats on sm_75
; CHECK: fdiv afn float
; CHECK: asm "sqrt.approx.ftz.f32
; LEAVE: the code is exact
; EDIT: fdiv arcp contract afn => fdiv
; EDIT: call arcp contract afn => call
define float @test(float %first, i1 %again) {
entry:
  br label %loop
loop:
  %x = phi float [ %first, %entry ], [ %root, %loop ]
  %inverse = fdiv arcp contract afn float 1.0, %x
  %root = call arcp contract afn float @llvm.sqrt.f32(float %inverse)
  br i1 %again, label %loop, label %done
done:
  ret float %root
}
