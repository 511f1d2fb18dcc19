; RUN: narrow_extremes on sm_80
; A signed minimum stays extended round its loop, and in a signed comparison. An unsigned one reads the byte.
; The phi lists one block twice, with a parameter that is extended once.
;
; CHECK: sext i8 %first to i32
; CHECK: phi i32
; CHECK: call i32 @llvm.smin.i32
; CHECK: icmp sgt i32 {{.*}}, -100
; CHECK: icmp ult i8 {{.*}}, -56
;
; LEAVE: The minimum is of a vector.
; EDIT: call i8 @llvm.smin.i8(i8 %least, i8 %byte) => extractelement <2 x i8> %both, i32 0
; EDIT: %byte = => %both = call <2 x i8> @llvm.smin.v2i8(<2 x i8> %pair, <2 x i8> <i8 1, i8 2>) %byte =

declare i8 @next()

define i1 @test(i8 %first, i32 %way, <2 x i8> %pair) {
entry:
  switch i32 %way, label %loop [ i32 0, label %loop ]
loop:
  %least = phi i8 [ %first, %entry ], [ %first, %entry ], [ %less, %loop ]
  %byte = call i8 @next()
  %less = call i8 @llvm.smin.i8(i8 %least, i8 %byte)
  %again = icmp sgt i8 %less, -100
  br i1 %again, label %loop, label %exit
exit:
  %is_small = icmp ult i8 %less, 200
  ret i1 %is_small
}
