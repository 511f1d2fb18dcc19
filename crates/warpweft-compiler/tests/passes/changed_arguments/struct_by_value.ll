; RUN: changed_arguments on sm_80
; A kernel that writes to a struct among its parameters works on a copy, of which only what it reads is left.
;
; CHECK-NOT: store i32 7, ptr %sizes
; CHECK: store i32 {{.*}} %out
;
; LEAVE: The kernel only reads the struct.
; EDIT: store i32 7, ptr %sizes, align 4 =>
; LEAVE: The function is no kernel, so it may write to its parameters.
; EDIT: ptx_kernel =>

define ptx_kernel void @test(ptr byval([4 x i32]) align 4 %sizes, ptr addrspace(1) %out) {
  store i32 7, ptr %sizes, align 4
  %from = getelementptr inbounds i8, ptr %sizes, i64 8
  %third = load i32, ptr %from, align 4
  store i32 %third, ptr addrspace(1) %out, align 4
  ret void
}
