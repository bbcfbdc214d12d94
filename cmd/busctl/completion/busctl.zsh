#compdef busctl
_busctl() {
	local line
	local -a candidates
	"${(Q)words[1]}" __complete "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null | while IFS= read -r line; do
		candidates+=("${line/$'\t'/:}")
	done
	if (($#candidates)); then
		_describe busctl candidates
	else
		_files
	fi
}

if [[ $funcstack[1] == _busctl ]]; then
	_busctl "$@"
else
	compdef _busctl busctl
fi
