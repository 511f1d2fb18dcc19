; RUN: version_loops on sm_80
; `assert!(k < most); a.get_unchecked(k)` assumes that `k` is inside, but only where the assertion holds. So that
; load is not marked as one that may pass the assertion.
;
; CHECK: !warpweft.rare
; CHECK-NOT: %value = load {{.*}}!warpweft.inside
; CHECK: store i32 %value

declare void @panic() noreturn

define i32 @test(ptr addrspace(1) readonly %a, i32 %a.len, ptr %indices, i64 %count, i64 %n, i64 %most) {
entry:
  %len = zext i32 %a.len to i64
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %latch ]
  %is_listed = icmp ult i64 %i, %count
  br i1 %is_listed, label %listed, label %fail
listed:
  %place = getelementptr inbounds i32, ptr %indices, i64 %i
  %word = load i32, ptr %place
  %k = zext i32 %word to i64
  %is_small = icmp ult i64 %k, %most
  br i1 %is_small, label %latch, label %fail
latch:
  %is_inside = icmp ult i64 %k, %len
  call void @llvm.assume(i1 %is_inside)
  %from = getelementptr inbounds i32, ptr addrspace(1) %a, i64 %k
  %value = load i32, ptr addrspace(1) %from
  store i32 %value, ptr %place
  %next = add i64 %i, 1
  %again = icmp ult i64 %next, %n
  br i1 %again, label %loop, label %exit
fail:
  call void @panic()
  unreachable
exit:
  ret i32 %value
}
