package fragment

import pb "github.com/busd/busd/fragment/fragmentpb"

// A leader stages one append at a time, so a fragment needs only one list of
// staged blobs. Those of an earlier leader will never be published.
func (a *applier) stage(cmd *pb.Stage, blobs []*pb.Blob) {
	a.header.Staged = append(a.unstage(cmd.Staged), blobs...)
	if a.header.StagedTerm = a.Term; cmd.Staged == 0 {
		a.watchStaged()
	}
}

// unstage hands over the staged blobs of an append that has staged so many.
func (a *applier) unstage(count uint32) []*pb.Blob {
	staged := a.header.Staged
	a.header.Staged, a.headerChanged = nil, true
	if count == 0 {
		a.free(staged)
		return nil
	}
	if len(staged) != int(count) {
		a.Failf("fragment %v has %d staged blobs, not %d", a.id, len(staged), count)
	}
	return staged
}

func (a *applier) watchStaged() {
	a.setTimer(a.Time+stagedCheckMicros, &pb.Timer{Kind: &pb.Timer_DropStaged{DropStaged: a.Term}})
}

const stagedCheckMicros = 60e6

func (a *applier) dropStaged(term uint64) {
	switch {
	case len(a.header.Staged) == 0 || a.header.StagedTerm != term:
	case term == a.Term:
		a.watchStaged()
	default:
		a.unstage(0)
	}
}
