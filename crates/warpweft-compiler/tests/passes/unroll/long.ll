; RUN: unroll on sm_80
; A loop that is known to be long keeps more loads in flight than the eight that others get.
;
; CHECK: load i32
; CHECK: load i32
; CHECK: load i32
; CHECK: load i32
; CHECK: load i32
; CHECK: load i32
; CHECK: load i32
; CHECK: load i32
; CHECK: load i32
; CHECK: load i32
; CHECK: load i32
; CHECK: load i32
; CHECK: load i32
; CHECK: load i32
; CHECK: load i32
; CHECK: load i32
; CHECK: load i32
; CHECK: load i32
;
; LEAVE: It calls a function.
; EDIT: %total = add => call void @use() %total = add

declare void @use()

define i32 @test(ptr addrspace(1) %a, i64 %stride) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %sum = phi i32 [ 0, %entry ], [ %total, %loop ]
  %index = mul nuw nsw i64 %i, %stride
  %at = getelementptr inbounds i32, ptr addrspace(1) %a, i64 %index
  %value = load i32, ptr addrspace(1) %at
  %total = add i32 %sum, %value
  %next = add nuw nsw i64 %i, 1
  %again = icmp ult i64 %next, 4099
  br i1 %again, label %loop, label %exit
exit:
  ret i32 %total
}
