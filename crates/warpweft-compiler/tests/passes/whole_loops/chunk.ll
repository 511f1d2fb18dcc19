; RUN: whole_loops on sm_80
; A loop over a small chunk of a buffer is unrolled whatever its work, so that the chunk can move in wide accesses.
;
; CHECK-NOT: phi
; CHECK: call i16 @work
; CHECK: call i16 @work
; CHECK-NOT: br
;
; LEAVE: Its elements are not neighbours.
; EDIT: inbounds i16 => inbounds i64
; LEAVE: The chunk is too large.
; EDIT: %next, 8 => %next, 64

declare i16 @work(i16)

define void @test(ptr addrspace(1) %chunk) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %at = getelementptr inbounds i16, ptr addrspace(1) %chunk, i64 %i
  %old = load i16, ptr addrspace(1) %at, align 2
  %new = call i16 @work(i16 %old)
  store i16 %new, ptr addrspace(1) %at, align 2
  %next = add nuw nsw i64 %i, 1
  %again = icmp ult i64 %next, 8
  br i1 %again, label %loop, label %exit
exit:
  ret void
}
