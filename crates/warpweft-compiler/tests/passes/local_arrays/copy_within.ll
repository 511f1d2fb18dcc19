; RUN: local_arrays on sm_80
; A copy of any length within a small array becomes a choice for each word.
;
; CHECK-NOT: alloca
; CHECK-NOT: memmove
; CHECK: select
;
; LEAVE: A copy of unknown length reads other memory, not all of which may be there.
; EDIT: ptr align 4 %from, => ptr align 4 %other,

define <4 x i32> @test(<4 x i32> %values, i64 %count, ptr %other) {
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %place = zext i32 %thread to i64
  %array = alloca [4 x i32], align 16
  store <4 x i32> %values, ptr %array
  %from = getelementptr inbounds i32, ptr %array, i64 %place
  %to = getelementptr inbounds i8, ptr %from, i64 4
  %bytes = shl i64 %count, 2
  call void @llvm.memmove.p0.p0.i64(ptr align 4 %to, ptr align 4 %from, i64 %bytes, i1 false)
  %moved = load <4 x i32>, ptr %array
  ret <4 x i32> %moved
}
