; RUN: pointers on sm_80
; A pointer that walks to the end of its slice becomes an index, which is compared with the length.
;
; CHECK-NOT: phi ptr
; CHECK: phi i64
; CHECK: icmp eq i64 {{.*}}, %n
;
; LEAVE: The step may leave the object, so an index could wrap.
; EDIT: getelementptr inbounds i8 => getelementptr i8
; LEAVE: The pointer goes on into another object.
; EDIT: ptr %at, i64 4 => ptr %other, i64 4

define void @test(ptr %a, i64 %n, ptr %other) {
entry:
  %end = getelementptr inbounds i32, ptr %a, i64 %n
  br label %loop
loop:
  %at = phi ptr [ %a, %entry ], [ %next, %loop ]
  store i32 0, ptr %at
  %next = getelementptr inbounds i8, ptr %at, i64 4
  %is_done = icmp eq ptr %next, %end
  br i1 %is_done, label %exit, label %loop
exit:
  ret void
}
