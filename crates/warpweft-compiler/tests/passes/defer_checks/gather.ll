; RUN: defer_checks on sm_80
; A failed check on a loaded index only sets a flag. A copy of the loop, which keeps the check, runs if that is set.
;
; CHECK-NOT: br i1
; CHECK: phi i1
; CHECK-NOT: label %fail
; CHECK: br i1 {{.*}}label %fail{{.*}}!warpweft.rare
;
; LEAVE: The loop stores, so it cannot run twice.
; EDIT: %next = add => store i32 %value, ptr %a %next = add
; LEAVE: An address depends on what a skipped iteration would have computed.
; EDIT: ptr %indices, i64 %i => ptr %indices, i32 %sum
; LEAVE: The check is on the counter, in a form that the iterations after a failure would pass.
; EDIT: icmp ult i64 %k, %len => icmp ne i64 %i, %len
; EDIT: ptr %a, i64 %k => ptr %a, i64 %i
; LEAVE: The check compares the counter with data, and so may be all that keeps a load inside its buffer.
; EDIT: icmp ult i64 %k, %len => icmp ult i64 %i, %k
; LEAVE: The check limits the counter's bound.
; EDIT: icmp ult i64 %k, %len => icmp ult i64 %n, %k
; LEAVE: The loop is itself the fallback of a faster one.
; EDIT: label %inside, label %fail => label %inside, label %fail, !warpweft.rare !{i64 0}

declare void @panic() noreturn

define i32 @test(ptr %a, i64 %len, ptr %indices, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %inside ]
  %sum = phi i32 [ 0, %entry ], [ %more, %inside ]
  %place = getelementptr inbounds i64, ptr %indices, i64 %i
  %k = load i64, ptr %place
  %is_inside = icmp ult i64 %k, %len
  br i1 %is_inside, label %inside, label %fail
inside:
  %from = getelementptr inbounds i32, ptr %a, i64 %k
  %value = load i32, ptr %from
  %more = add i32 %sum, %value
  %next = add i64 %i, 1
  %again = icmp ult i64 %next, %n
  br i1 %again, label %loop, label %exit
fail:
  call void @panic()
  unreachable
exit:
  ret i32 %more
}
