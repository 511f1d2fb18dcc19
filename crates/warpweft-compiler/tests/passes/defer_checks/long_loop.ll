; RUN: defer_checks on sm_80
; Where no buffer limits the loop, a test before it sends one that is long, or whose counter may wrap, to the copy
; that panics at once.
;
; CHECK: freeze i64 %n
; CHECK: icmp ult i64 {{.*}}, 1048576
; CHECK: br i1
; CHECK: phi i1

declare void @panic() noreturn

define i32 @test(ptr %a, i64 %len, ptr %indices, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %inside ]
  %sum = phi i32 [ 0, %entry ], [ %more, %inside ]
  %round = and i64 %i, 7
  %place = getelementptr inbounds i64, ptr %indices, i64 %round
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
