; RUN: local_arrays on sm_80
; An access to a small array at a run-time index becomes a choice among its elements.
;
; CHECK-NOT: alloca
; CHECK: select
; CHECK-NOT: load
;
; LEAVE: Another function sees the array.
; EDIT: ret i32 %found => call void @use(ptr %array) ret i32 %found
; LEAVE: There are too many elements to choose among.
; EDIT: alloca [4 x i32] => alloca [200 x i32]
; LEAVE: An access is volatile.
; EDIT: load i32 => load volatile i32

declare void @use(ptr)

define i32 @test(i64 %i, i64 %k, i32 %value) {
  %array = alloca [4 x i32], align 4
  call void @llvm.memset.p0.i64(ptr align 4 %array, i8 0, i64 16, i1 false)
  %to = getelementptr inbounds i32, ptr %array, i64 %i
  store i32 %value, ptr %to, align 4
  %from = getelementptr inbounds i32, ptr %array, i64 %k
  %found = load i32, ptr %from, align 4
  ret i32 %found
}
