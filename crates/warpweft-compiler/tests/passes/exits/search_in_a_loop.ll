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

declare i1 @is_wanted(i32)
declare void @use(i32)
declare i1 @again()
declare void @panic() noreturn

define void @test(i32 %len) {
entry:
  br label %outer
outer:
  br label %search
search:
  %i = phi i32 [ 0, %outer ], [ %after, %step ]
  %is_found = call i1 @is_wanted(i32 %i)
  br i1 %is_found, label %found, label %step
step:
  %after = add i32 %i, 1
  %more = icmp ult i32 %after, %len
  br i1 %more, label %search, label %end
found:
  call void @use(i32 %i)
  br label %next
next:
  %goes_on = call i1 @again()
  br i1 %goes_on, label %outer, label %end
missing:
  call void @panic()
  unreachable
end:
  ret void
}
