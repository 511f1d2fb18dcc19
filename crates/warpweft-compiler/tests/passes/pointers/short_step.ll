; RUN: pointers on sm_80
; A short step to an address that is read cannot wrap an index. The base may be outside its object, though, so
; no address is said to be in bounds, and the order of two pointers is still theirs.
;
; CHECK-NOT: phi ptr
; CHECK: phi i64
; CHECK-NOT: inbounds
; CHECK: icmp ult ptr
;
; LEAVE: The step may be long.
; EDIT: ptr %at, i64 %step => ptr %at, i64 %long
; LEAVE: The address is not read.
; EDIT: load i32, ptr %next => load i32, ptr %a
; LEAVE: The thread may stop before it reads the address.
; EDIT: %value = load => call void @use(i32 0) %value = load

declare void @use(i32)

define void @test(ptr %a, i32 %short, i64 %long) {
entry:
  %step = sext i32 %short to i64
  br label %loop
loop:
  %at = phi ptr [ %a, %entry ], [ %next, %loop ]
  %next = getelementptr i32, ptr %at, i64 %step
  %value = load i32, ptr %next
  call void @use(i32 %value)
  %again = icmp ult ptr %next, %a
  br i1 %again, label %loop, label %exit
exit:
  ret void
}
