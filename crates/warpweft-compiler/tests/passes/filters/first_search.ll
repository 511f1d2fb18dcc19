; RUN: filters on sm_80
; The search of a `step_by` goes back to the header of the `for`, both from its first element and from later ones.
;
; CHECK: outer:
; CHECK: search:
; CHECK-NOT: phi
; CHECK: br i1 %is_kept
;
; LEAVE: The search goes back to where the outer iteration started, which would be overwritten.
; EDIT: [ %next, %search ] ; later => [ %i, %search ]
; LEAVE: The body reads where the outer iteration started.
; EDIT: call i1 @use(i64 %found) => call i1 @use(i64 %i)
; LEAVE: The search has state of its own.
; EDIT: %k = phi i64 [ %i, %outer ] => %k = phi i64 [ 5, %outer ]
; LEAVE: One block goes both to the search and to the header, whose phis could not tell the two apart.
; EDIT: br i1 %is_kept, label %body, label %search => br i1 %is_kept, label %outer, label %search
; EDIT: [ %found, %body ] => [ %k, %search ]
; EDIT: [ false, %body ] => [ false, %search ]
; EDIT: , [ %next, %search ] ; found =>
; EDIT: br i1 %again, label %outer, label %exit => br label %exit

declare i1 @use(i64)
declare i1 @keeps(i64)

define void @test(i64 %start, i64 %step) {
entry:
  br label %outer
outer:
  %is_first = phi i1 [ true, %entry ], [ false, %body ]
  %i = phi i64 [ %start, %entry ], [ %found, %body ]
  br i1 %is_first, label %first, label %search
first:
  %second = add i64 %i, 1
  %is_first_kept = call i1 @keeps(i64 %i)
  br i1 %is_first_kept, label %body, label %search
search:
  %k = phi i64 [ %i, %outer ], [ %second, %first ], [ %next, %search ] ; later
  %next = add i64 %k, %step
  %is_kept = call i1 @keeps(i64 %next)
  br i1 %is_kept, label %body, label %search
body:
  %found = phi i64 [ %second, %first ], [ %next, %search ] ; found
  %again = call i1 @use(i64 %found)
  br i1 %again, label %outer, label %exit
exit:
  ret void
}
