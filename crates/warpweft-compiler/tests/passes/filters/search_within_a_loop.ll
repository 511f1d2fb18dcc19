; RUN: filters on sm_80
; The loop in which `filter` looks for its next element joins the `for` around it.
;
; CHECK: outer:
; CHECK: phi i64
; CHECK-NOT: phi
; CHECK: br i1 %is_kept, label %body, label
;
; LEAVE: What comes before the search would be repeated for every element, and has an effect.
; EDIT: br label %search ; first => call void @use(i64 0) br label %search
; LEAVE: The search has state of its own.
; EDIT: %is_done = icmp eq i64 %k, %n => %tries = phi i64 [ 0, %outer ], [ %k, %test ] %is_done = icmp eq i64 %tries, %n
; LEAVE: The outer loop does not carry on where the search stopped.
; EDIT: [ %next, %body ] => [ %n, %body ]
; LEAVE: One block goes back to both headers, whose phis could not tell the two edges apart.
; EDIT: [ 0, %entry ], [ %next, %body ] => [ 0, %entry ], [ %next, %test ] %count = phi i64 [ 0, %entry ], [ %more, %test ]
; EDIT: br i1 %is_kept, label %body => %more = add i64 %count, 1 br i1 %is_kept, label %outer
; EDIT: br label %outer ; again => ret void

declare void @use(i64)
declare i1 @keeps(i64)

define void @test(i64 %n) {
entry:
  br label %outer
outer:
  %i = phi i64 [ 0, %entry ], [ %next, %body ]
  br label %search ; first
search:
  %k = phi i64 [ %i, %outer ], [ %next, %test ]
  %is_done = icmp eq i64 %k, %n
  br i1 %is_done, label %exit, label %test
test:
  %next = add i64 %k, 1
  %is_kept = call i1 @keeps(i64 %k)
  br i1 %is_kept, label %body, label %search
body:
  call void @use(i64 %k)
  br label %outer ; again
exit:
  ret void
}
