; RUN: counters on sm_80
; A length that shrinks as an index grows is computed from the index. That may be undefined or overflow where
; only the length is read, so it is frozen and loses its flags.
;
; CHECK: freeze i64
; CHECK: %i = phi i64
; CHECK-NOT: phi
; CHECK-NOT: nuw
; CHECK: ret void
;
; LEAVE: They move by different amounts.
; EDIT: sub i64 %left, %size => sub i64 %left, %len
; LEAVE: They move on different conditions.
; EDIT: select i1 %moves, i64 %fewer => select i1 %flag, i64 %fewer
; LEAVE: One moves where the other stands still.
; EDIT: i64 %fewer, i64 %left => i64 %left, i64 %fewer

declare i64 @size(ptr)

define void @test(ptr %a, i64 %start, i64 %len, i1 %flag) {
entry:
  br label %loop
loop:
  %left = phi i64 [ %len, %entry ], [ %rest, %loop ]
  %i = phi i64 [ %start, %entry ], [ %next, %loop ]
  %from = getelementptr i8, ptr %a, i64 %i
  %size = call i64 @size(ptr %from)
  %moves = icmp ult i64 %size, 9
  %further = add nuw i64 %i, %size
  %fewer = sub i64 %left, %size
  %next = select i1 %moves, i64 %further, i64 %i
  %rest = select i1 %moves, i64 %fewer, i64 %left
  %again = icmp ne i64 %rest, 0
  br i1 %again, label %loop, label %exit
exit:
  ret void
}
