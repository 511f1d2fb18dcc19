; RUN: preconditions on sm_80
; A lower limit on a minimum limits both of its operands, so the neighbour of a thread that is away from the edges exists.
;
; CHECK-NOT: label %fail
; CHECK: needs n <= a.len()

declare void @panic() noreturn

define void @test(ptr %a, i32 %a.len, i32 %n, i32 %radius) {
entry:
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %x = zext i32 %thread to i64
  %width = zext i32 %n to i64
  %reach = zext i32 %radius to i64
  %exists = icmp ult i64 %x, %width
  br i1 %exists, label %measure, label %exit
measure:
  %last = add i64 %width, -1
  %right = sub i64 %last, %x
  %margin = call i64 @llvm.umin.i64(i64 %x, i64 %right)
  %is_near = icmp ult i64 %margin, %reach
  br i1 %is_near, label %exit, label %check
check:
  %index = add i64 %x, %reach
  %len = zext i32 %a.len to i64
  %is_inside = icmp ult i64 %index, %len
  br i1 %is_inside, label %inside, label %fail
inside:
  %to = getelementptr inbounds i32, ptr %a, i64 %index
  store i32 0, ptr %to
  ret void
exit:
  ret void
fail:
  call void @panic()
  unreachable
}
