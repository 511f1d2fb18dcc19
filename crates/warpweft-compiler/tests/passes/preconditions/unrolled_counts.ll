; RUN: preconditions on sm_80
; An index that is in range only because earlier tests have ruled out small counts asks nothing of the count. Nor does a
; test that rules out one large count make the launch need a larger one.
;
; CHECK-NOT: label %fail
; CHECK-NOT: needs {{.*}}2 <= n
; CHECK-NOT: needs {{.*}}64
; CHECK: needs {{.*}}a.len
; CHECK-NOT: needs {{.*}}2 <= n
; CHECK-NOT: needs {{.*}}64

declare void @panic() noreturn

define void @test(ptr %a, i32 %a.len, i32 %n) {
entry:
  %count = zext i32 %n to i64
  %is_none = icmp eq i64 %count, 0
  br i1 %is_none, label %exit, label %first
first:
  store volatile i32 0, ptr %a
  %is_one = icmp eq i64 %count, 1
  br i1 %is_one, label %exit, label %second
second:
  store volatile i32 1, ptr %a
  %is_special = icmp eq i64 %count, 64
  br i1 %is_special, label %exit, label %check
check:
  %index = add i64 %count, -2
  %len = zext i32 %a.len to i64
  %is_inside = icmp ult i64 %index, %len
  br i1 %is_inside, label %inside, label %fail
inside:
  %to = getelementptr inbounds i32, ptr %a, i64 %index
  store i32 0, ptr %to
  ret void
exit:
  ret void
fail:
  call void @panic()
  unreachable
}
