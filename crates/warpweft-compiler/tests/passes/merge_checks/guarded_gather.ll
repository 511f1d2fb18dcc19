; RUN: merge_checks on sm_80
; A load that the program may skip is made early only if another part of its element is always read.
;
; CHECK: load i16
; CHECK-NOT: br
; CHECK: load i16
; CHECK-NOT: @spare.word
; CHECK: br i1
;
; LEAVE: The load is from the next element, which may not exist.
; EDIT: %at_i, i64 2 => %at_i, i64 4

declare void @panic(i64) noreturn

define i32 @test(ptr addrspace(1) readonly %a, i32 %a.len, i64 %i) {
entry:
  %len = zext i32 %a.len to i64
  %at_i = getelementptr inbounds i32, ptr addrspace(1) %a, i64 %i
  %flag = load i16, ptr addrspace(1) %at_i
  %is_wanted = icmp ne i16 %flag, 0
  br i1 %is_wanted, label %wanted, label %after
wanted:
  %at_field = getelementptr inbounds i8, ptr addrspace(1) %at_i, i64 2
  %field = load i16, ptr addrspace(1) %at_field
  %k = zext i16 %field to i64
  %has_k = icmp ult i64 %k, %len
  br i1 %has_k, label %with_k, label %without_k
with_k:
  %at_k = getelementptr inbounds i32, ptr addrspace(1) %a, i64 %k
  %word = load i32, ptr addrspace(1) %at_k
  br label %after
after:
  %value = phi i32 [ 0, %entry ], [ %word, %with_k ]
  ret i32 %value
without_k:
  call void @panic(i64 %k)
  unreachable
}
