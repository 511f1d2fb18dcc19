; RUN: preconditions on sm_80
; A float that an integer limits becomes an index of at most that integer.
;
; CHECK-NOT: label %fail
; CHECK: needs {{.*}}a.len
;
; LEAVE: The limit may be a NaN, which a minimum ignores.
; EDIT: uitofp i32 %last to float => fdiv float %x, %x
; LEAVE: The limit is only near an integer, so the index may never reach that.
; EDIT: %whole, -1.0 => %whole, -1.25

declare void @panic() noreturn

define void @test(ptr %a, i32 %a.len, i32 %last, float %x) {
entry:
  %whole = uitofp i32 %last to float
  %limit = fadd float %whole, -1.0
  %clamped = call float @llvm.minimumnum.f32(float %x, float %limit)
  %index = call i64 @llvm.fptoui.sat.i64.f32(float %clamped)
  %len = zext i32 %a.len to i64
  %is_inside = icmp ult i64 %index, %len
  br i1 %is_inside, label %inside, label %fail
inside:
  %to = getelementptr inbounds i32, ptr %a, i64 %index
  store i32 0, ptr %to
  ret void
fail:
  call void @panic()
  unreachable
}
