package rpc

import (
	"bufio"
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/busd/busd/api"
)

const (
	backupChunkBytes = 256 << 10
	// backupStallTime is how long a caller that does not read can keep deleted data on disk.
	backupStallTime = 5 * time.Minute
)

var errBackupStalled = api.ErrTimeout.Withf("the backup was not read for %s", backupStallTime)

func (a *admin) Backup(_ *api.BackupRequest, stream api.Admin_BackupServer) error {
	ctx, end := context.WithCancelCause(stream.Context())
	defer end(nil)
	err := a.backUp(ctx, stream, func() { end(errBackupStalled) })
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return api.AsError(err)
	}
	return nil
}

func (a *admin) backUp(ctx context.Context, stream api.Admin_BackupServer, stalled func()) error {
	backup, err := a.broker.Backup(ctx)
	if err != nil {
		return err
	}
	info := &api.BackupInfo{TakenAt: timestamppb.New(backup.Taken), Stores: uint32(backup.Stores), MessageBytes: backup.MessageBytes}
	if err := stream.Send(&api.BackupChunk{Info: info}); err != nil {
		return err
	}
	chunks := bufio.NewWriterSize(chunkWriter{stream, stalled}, backupChunkBytes)
	if err := backup.Write(chunks); err != nil {
		return err
	}
	return chunks.Flush()
}

type chunkWriter struct {
	stream  api.Admin_BackupServer
	stalled func()
}

func (w chunkWriter) Write(data []byte) (int, error) {
	defer time.AfterFunc(backupStallTime, w.stalled).Stop()
	for chunk := range slices.Chunk(data, backupChunkBytes) {
		if err := w.stream.Send(&api.BackupChunk{Data: chunk}); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}
