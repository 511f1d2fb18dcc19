; RUN: narrowing on sm_80
; An index is divided in 32 bits.
;
; CHECK: urem i32
; CHECK: needs grid.x
;
; LEAVE: The dividend may be a seed, which no precondition should require to be small.
; EDIT: add i64 %wide, 7 => add i64 %wide, %seed

define void @test(ptr %out, i64 %seed) {
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %wide = zext i32 %block to i64
  %place = add i64 %wide, 7
  %index = urem i64 %place, 1000
  %to = getelementptr inbounds i32, ptr %out, i64 %index
  store i32 0, ptr %to
  ret void
}
