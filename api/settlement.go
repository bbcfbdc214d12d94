package api

import "unicode/utf8"

// Check refuses a settlement that is not valid for a message in a subqueue.
func (s *Settlement) Check(from Subqueue) *Error {
	dead := from == Subqueue_SUBQUEUE_DEAD_LETTER || from == Subqueue_SUBQUEUE_TRANSFER_DEAD_LETTER
	switch delay := s.Delay.AsDuration(); {
	case s.Action < 0 || int(s.Action) >= len(Action_name):
		return ErrInvalidArgument.Withf("there is no action %d", s.Action)
	case dead && s.Action == Action_ACTION_DEAD_LETTER:
		return ErrInvalidArgument.Withf("the message is a dead letter already")
	case dead && (s.Action == Action_ACTION_DEFER || delay != 0):
		return ErrInvalidArgument.Withf("a dead letter cannot be deferred or delayed")
	case s.Delay != nil && s.Action != Action_ACTION_ABANDON || delay < 0 || delay > MaxDelay:
		return ErrInvalidArgument.Withf("only an abandon takes a delay, from 0s to %s", FormatDuration(MaxDelay))
	case !validReason(s.DeadLetterReason) || !validReason(s.DeadLetterDescription):
		return ErrInvalidArgument.Withf("a dead letter's reason and description must each be UTF-8, limit is %d characters", MaxReasonChars)
	}
	if size := (&Settlement{Properties: s.Properties}).SizeVT(); size > MaxHeaderBytes {
		return ErrTooLarge.Withf("the size of the properties is %s", OverLimit(size, MaxHeaderBytes))
	}
	return nil
}

func validReason(text string) bool {
	return utf8.ValidString(text) && utf8.RuneCountInString(text) <= MaxReasonChars
}
