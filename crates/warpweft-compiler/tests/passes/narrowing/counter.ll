; RUN: narrowing on sm_80
; A counter that the preconditions keep small is computed in 32 bits, where it cannot overflow.
;
; CHECK-NOT: phi i64
; CHECK: phi i32
; CHECK: add {{.*}}nsw i32
; CHECK: icmp {{.*}} i32
; CHECK: needs n
;
; LEAVE: Its limit comes from memory, and may be of any size.
; EDIT: %again = icmp ult i64 %next, %n => %end = load i64, ptr %out %again = icmp ult i64 %next, %end

define void @test(ptr %out, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %to = getelementptr inbounds i32, ptr %out, i64 %i
  store i32 0, ptr %to
  %next = add i64 %i, 1
  %again = icmp ult i64 %next, %n
  br i1 %again, label %loop, label %exit
exit:
  ret void
}
