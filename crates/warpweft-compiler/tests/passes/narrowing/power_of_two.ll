; RUN: narrowing on sm_80
; A power of two that fits is computed in 32 bits.
;
; CHECK: shl {{.*}}i32 1,
; CHECK: needs

define void @test(ptr %out, i64 %level) {
  %amount = and i64 %level, 63
  %index = shl nuw i64 1, %amount
  %to = getelementptr inbounds i32, ptr %out, i64 %index
  store i32 0, ptr %to
  ret void
}
