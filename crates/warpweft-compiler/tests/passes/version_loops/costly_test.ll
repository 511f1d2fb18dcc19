; RUN: version_loops on sm_80
; A test that takes several divisions pays only in front of a loop that may be long.
;
; CHECK: br i1 {{.*}}!warpweft.rare
; CHECK: llvm.assume
;
; LEAVE: The loop has three iterations.
; EDIT: icmp ult i64 %next, %n => icmp ult i64 %next, 3

declare void @panic(i64) noreturn

define void @test(ptr %out, i64 %len, i64 %n, i32 %x, i32 %y, i32 %z, i32 %w, i32 %by) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %inside ]
  %a = udiv i32 %x, %by
  %b = udiv i32 %y, %by
  %c = udiv i32 %z, %by
  %d = udiv i32 %w, %by
  %wide_a = zext i32 %a to i64
  %wide_b = zext i32 %b to i64
  %wide_c = zext i32 %c to i64
  %wide_d = zext i32 %d to i64
  %first = add i64 %wide_a, %wide_b
  %second = add i64 %wide_c, %wide_d
  %base = add i64 %first, %second
  %index = add i64 %base, %i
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
