; RUN: narrowing on sm_80
; A float that is limited becomes an index in 32 bits.
;
; CHECK: llvm.fptoui.sat.i32.f32
;
; LEAVE: Only its other side is limited.
; EDIT: minimumnum => maximumnum

define void @test(ptr %out, float %x) {
  %clamped = call float @llvm.minimumnum.f32(float %x, float 255.0)
  %index = call i64 @llvm.fptoui.sat.i64.f32(float %clamped)
  %to = getelementptr inbounds i32, ptr %out, i64 %index
  store i32 0, ptr %to
  ret void
}
