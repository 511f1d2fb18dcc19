; RUN: exits on sm_80
; A search either finds something or ends the outer loop. Both ways now leave it through one block.
;
; CHECK: phi i32 [ 0, {{.*}} ], [ 1, {{.*}} ]
; CHECK: icmp eq i32
; CHECK: br i1
;
; LEAVE: A search that finds nothing stays in the outer loop.
; EDIT: br i1 %more, label %search, label %end => br i1 %more, label %search, label %next
; LEAVE: A search that finds nothing panics.
; EDIT: br i1 %more, label %search, label %end => br i1 %more, label %search, label %missing
; LEAVE: The search may be waiting for another thread.
; EDIT: ptr %at, !invariant.load !0 => ptr %at

declare void @use(i32)
declare void @panic() noreturn

define void @test(i32 %len, ptr %flags) {
entry:
  br label %outer
outer:
  br label %search
search:
  %i = phi i32 [ 0, %outer ], [ %after, %step ]
  %at = getelementptr i32, ptr %flags, i32 %i
  %flag = load i32, ptr %at, !invariant.load !0
  %is_found = icmp ne i32 %flag, 0
  br i1 %is_found, label %found, label %step
step:
  %after = add i32 %i, 1
  %more = icmp ult i32 %after, %len
  br i1 %more, label %search, label %end
found:
  call void @use(i32 %i)
  br label %next
next:
  %first = load i32, ptr %flags, !invariant.load !0
  %goes_on = icmp ne i32 %first, 7
  br i1 %goes_on, label %outer, label %end
missing:
  call void @panic()
  unreachable
end:
  ret void
}

!0 = !{}
