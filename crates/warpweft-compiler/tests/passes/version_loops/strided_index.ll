; RUN: version_loops on sm_80
; A test before the loop chooses between a copy that keeps the check, and one that only assumes that it passes.
;
; CHECK: icmp {{.*}}
; CHECK: br i1 {{.*}}!warpweft.rare
; CHECK: llvm.assume
; CHECK-NOT: !warpweft.rare
;
; LEAVE: The index comes from memory.
; EDIT: mul i64 %i, %stride => load volatile i64, ptr %out
; LEAVE: No counter ends the loop.
; EDIT: icmp ult i64 %next, %n => load volatile i1, ptr %out
; LEAVE: The threads of a warp must not run different copies of a call.
; EDIT: %next = add => call void @meet() %next = add

declare void @panic(i64) noreturn
declare void @meet() convergent

define void @test(ptr %out, i64 %len, i64 %n, i64 %stride) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %inside ]
  %index = mul i64 %i, %stride
  %is_inside = icmp ult i64 %index, %len
  br i1 %is_inside, label %inside, label %outside
inside:
  %to = getelementptr inbounds i32, ptr %out, i64 %index
  store i32 0, ptr %to
  %next = add i64 %i, 1
  %again = icmp ult i64 %next, %n
  br i1 %again, label %loop, label %exit
outside:
  call void @panic(i64 %index)
  unreachable
exit:
  ret void
}
