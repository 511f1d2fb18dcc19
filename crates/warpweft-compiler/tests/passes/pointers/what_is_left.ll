; RUN: pointers on sm_80
; The distance between two pointers into one object is that between their indices.
;
; CHECK-NOT: ptrtoint
; CHECK: ret i64

declare i1 @goes_on(ptr)

define i64 @test(ptr %a, i64 %n) {
entry:
  %end = getelementptr inbounds i32, ptr %a, i64 %n
  br label %loop
loop:
  %at = phi ptr [ %a, %entry ], [ %next, %loop ]
  %next = getelementptr inbounds i8, ptr %at, i64 8
  %again = call i1 @goes_on(ptr %at)
  br i1 %again, label %loop, label %exit
exit:
  %high = ptrtoint ptr %end to i64
  %low = ptrtoint ptr %next to i64
  %bytes = sub nuw i64 %high, %low
  ret i64 %bytes
}
