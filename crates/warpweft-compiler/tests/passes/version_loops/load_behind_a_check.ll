; RUN: version_loops on sm_80
; A load behind a check that stays is marked if it is inside its slice whatever that check finds.
;
; CHECK: %value = load {{.*}}!warpweft.inside

declare void @panic() noreturn

define i32 @test(ptr addrspace(1) readonly %a, i32 %a.len, i64 %n, i32 %most) {
entry:
  %len = zext i32 %a.len to i64
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %latch ]
  %is_inside = icmp ult i64 %i, %len
  br i1 %is_inside, label %inside, label %fail
inside:
  %from = getelementptr inbounds i32, ptr addrspace(1) %a, i64 %i
  %value = load i32, ptr addrspace(1) %from
  %is_small = icmp ult i32 %value, %most
  br i1 %is_small, label %latch, label %fail
latch:
  %next = add i64 %i, 1
  %again = icmp ult i64 %next, %n
  br i1 %again, label %loop, label %exit
fail:
  call void @panic()
  unreachable
exit:
  ret i32 %value
}
