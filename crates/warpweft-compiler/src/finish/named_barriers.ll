; Named barriers in shared memory. Each word counts openings in its upper bits, and in its low byte the
; warps that have come since.

@warpweft.named_barriers = internal addrspace(3) global [16 x i32] undef, align 16

; Runs at the start of a kernel, when all its threads are there.
define void @warpweft.named_barriers.reset() alwaysinline convergent nounwind {
  %x = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %y = call i32 @llvm.nvvm.read.ptx.sreg.tid.y()
  %z = call i32 @llvm.nvvm.read.ptx.sreg.tid.z()
  %xy = or i32 %x, %y
  %any = or i32 %xy, %z
  %is_first = icmp eq i32 %any, 0
  br i1 %is_first, label %clear, label %meet
clear:
  store <16 x i32> zeroinitializer, ptr addrspace(3) @warpweft.named_barriers, align 16
  br label %meet
meet:
  call void @llvm.nvvm.barrier.sync(i32 0)
  ret void
}
declare void @llvm.nvvm.barrier.sync(i32)

; One lane takes a ticket for its warp, and the last ticket of an opening moves the count on. The result
; is what the word will be at least, once this warp's opening has happened.
define i32 @warpweft.named_barriers.arrive(i32 %id, i32 %threads) alwaysinline convergent nounwind {
  %word = getelementptr i32, ptr addrspace(3) @warpweft.named_barriers, i32 %id
  %address = ptrtoint ptr addrspace(3) %word to i32
  %warps = lshr i32 %threads, 5
  %lower = call i32 @llvm.nvvm.read.ptx.sreg.lanemask.lt()
  %live = call i32 asm sideeffect "{ .reg .pred here; bar.warp.sync -1; setp.eq.u32 here, 0, 0; vote.sync.ballot.b32 $0, here, -1; }", "=r,~{memory}"() convergent
  %below = and i32 %live, %lower
  %own = call i32 asm sideeffect "{ .reg .pred leads; setp.eq.u32 leads, $2, 0; mov.b32 $0, 0; @leads atom.acq_rel.cta.shared.add.u32 $0, [$1], 1; }", "=&r,r,r,~{memory}"(i32 %address, i32 %below) convergent
  %leader = call i32 @llvm.cttz.i32(i32 %live, i1 true)
  %before = call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %own, i32 %leader, i32 31)
  %ticket = and i32 %before, 255
  %earlier = udiv i32 %ticket, %warps
  %openings = add i32 %earlier, 1
  %tickets = mul i32 %openings, %warps
  %taken = add i32 %ticket, 1
  %left = sub i32 %tickets, %taken
  %rests = or i32 %left, %below
  %step = sub i32 256, %warps
  call void asm sideeffect "{ .reg .pred opens; setp.eq.u32 opens, $2, 0; @opens red.relaxed.cta.shared.add.u32 [$0], $1; }", "r,r,r,~{memory}"(i32 %address, i32 %step, i32 %rests) convergent
  %count = sub i32 %before, %ticket
  %ahead = shl i32 %openings, 8
  %opened = add i32 %count, %ahead
  ret i32 %opened
}

define void @warpweft.named_barriers.sync(i32 %id, i32 %threads) alwaysinline convergent nounwind {
start:
  %word = getelementptr i32, ptr addrspace(3) @warpweft.named_barriers, i32 %id
  %address = ptrtoint ptr addrspace(3) %word to i32
  %opened = call i32 @warpweft.named_barriers.arrive(i32 %id, i32 %threads)
  br label %poll
poll:
  %now = call i32 asm sideeffect "ld.acquire.cta.shared.u32 $0, [$1];", "=r,r,~{memory}"(i32 %address) convergent
  %lead = sub i32 %now, %opened
  %is_shut = icmp slt i32 %lead, 0
  br i1 %is_shut, label %poll, label %done
done:
  call void asm sideeffect "bar.warp.sync -1;", "~{memory}"() convergent
  ret void
}
