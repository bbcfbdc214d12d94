# Completion of busctl, for bash.
_busctl() {
	# Bash's own words are also cut at = and :, which addresses and flags have.
	local line=${COMP_LINE:0:COMP_POINT} words candidate
	read -ra words <<<"$line"
	[[ $line == *[[:space:]] ]] && words+=("")
	local word=${words[${#words[@]} - 1]}
	local kept=${word%"$2"}
	COMPREPLY=()
	while IFS=$'\t' read -r candidate _; do
		COMPREPLY+=("${candidate#"$kept"}")
	done < <("$1" __complete "${words[@]:1}" 2>/dev/null)
}
complete -o default -F _busctl busctl
