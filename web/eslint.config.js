// For every JavaScript file of the project. The type checker finds undefined names, since it knows the browser's.
const RULES = `
    array-callback-return constructor-super default-case-last eqeqeq for-direction getter-return
    no-async-promise-executor no-case-declarations no-compare-neg-zero no-cond-assign no-const-assign
    no-constant-binary-expression no-constant-condition no-debugger no-dupe-args no-dupe-class-members no-dupe-else-if
    no-dupe-keys no-duplicate-case no-else-return no-empty no-eval no-ex-assign no-fallthrough no-func-assign
    no-import-assign no-loss-of-precision no-prototype-builtins no-redeclare no-self-assign no-self-compare
    no-sparse-arrays no-template-curly-in-string no-throw-literal no-unmodified-loop-condition no-unreachable
    no-unsafe-finally no-unsafe-negation no-unsafe-optional-chaining no-unused-private-class-members no-unused-vars
    no-useless-assignment no-useless-catch no-useless-escape no-useless-return no-var object-shorthand prefer-const
    use-isnan valid-typeof`;

export default [
    { ignores: ["build*/", ".*/"] },
    { rules: Object.fromEntries(RULES.match(/\S+/g).map((rule) => [rule, "error"])) },
];
