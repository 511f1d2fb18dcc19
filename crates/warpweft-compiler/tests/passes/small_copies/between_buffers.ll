; RUN: small_copies on sm_80
; A short copy becomes all its loads, and then all its stores.
;
; CHECK-NOT: store
; CHECK: load i32
; CHECK-NOT: store
; CHECK: load i32
; CHECK-NOT: store
; CHECK: load i32
; CHECK: store i32
; CHECK-NOT: memcpy
;
; LEAVE: The copy is long.
; EDIT: i64 12 => i64 4000
; LEAVE: Its length is not a constant.
; EDIT: i64 12 => i64 %n
; LEAVE: It is volatile.
; EDIT: i1 false => i1 true

define void @test(ptr %to, ptr %from, i64 %n) {
  call void @llvm.memcpy.p0.p0.i64(ptr align 4 %to, ptr align 4 %from, i64 12, i1 false)
  ret void
}
