;;; Characters, strings and symbols. Cases and classes are those of ASCII.

(%define-inline (char->integer char)
  (%check (char? char) "expected a character, got" char)
  (%char->fixnum char))

(%define-inline (integer->char code)
  (%check (%index? code #x110000) "integer->char: expected a code point, got" code)
  (%fixnum->char code))

(define-syntax %define-orders
  (syntax-rules ()
    ((_ difference (name binary compare) ...)
     (begin (%define-inline (binary a b) (compare (difference a b) 0)) ...
            (define (name first . others) (%ordered? binary first others)) ...))))

(%define-inline (%char-compare a b) (%- (char->integer a) (char->integer b)))

(%define-orders %char-compare
  (char=? char=?/2 =) (char<? char<?/2 <) (char>? char>?/2 >) (char<=? char<=?/2 <=) (char>=? char>=?/2 >=))

(%define-inline (%between? low char high) (and (char<=? low char) (char<=? char high)))
(define (char-upper-case? char) (%between? #\A char #\Z))
(define (char-lower-case? char) (%between? #\a char #\z))
(define (char-numeric? char) (%between? #\0 char #\9))
(define (char-alphabetic? char) (or (char-upper-case? char) (char-lower-case? char)))
(define (char-whitespace? char) (or (char=? char #\space) (%between? #\tab char #\return)))
(define (char-upcase char) (if (char-lower-case? char) (integer->char (- (char->integer char) 32)) char))
(define (char-downcase char) (if (char-upper-case? char) (integer->char (+ (char->integer char) 32)) char))
(define (digit-value char) (and (char-numeric? char) (%char-compare char #\0)))

(define (make-string count . fill)
  (%check (%index? count #xfffffff) "make-string: expected a length, got" count)
  (let ((text (%allocate-bytes %string (* 4 (+ count 1)))))
    (%store32! text %string 0 count)
    (string-fill! text (%optional fill #\space))
    text))

(%define-inline (string-length text)
  (%check (string? text) "expected a string, got" text)
  (%load32 text %string 0))

(%define-inline (string-ref text index)
  (%check (%index? index (string-length text)) "string-ref: the index is out of range:" index)
  (%fixnum->char (%load32 text %string (%+ index 1))))

(%define-inline (string-set! text index char)
  (%check (%index? index (string-length text)) "string-set!: the index is out of range:" index)
  (%store32! text %string (%+ index 1) (char->integer char)))

(define (string-fill! text char)
  (do ((i 0 (%+ i 1))) ((= i (string-length text))) (string-set! text i char)))

(define (list->string chars)
  (let ((text (make-string (length chars))))
    (do ((rest chars (cdr rest)) (i 0 (%+ i 1))) ((null? rest) text) (string-set! text i (car rest)))))

(define (string->list text . range) (%range->list text (string-length text) string-ref range))
(define (string . chars) (list->string chars))
(define (string-upcase text) (list->string (map char-upcase (string->list text))))
(define (string-downcase text) (list->string (map char-downcase (string->list text))))
(define (string-for-each procedure text) (for-each procedure (string->list text)))

(define (%copy-chars! target at source start end)
  (do ((from start (%+ from 1)) (to at (%+ to 1))) ((= from end) to)
    (string-set! target to (string-ref source from))))

(define (substring text start . end)
  (let ((end (%optional end (string-length text))))
    (%check (<= 0 start end (string-length text)) "substring: the range is not within the string:" (list start end))
    (let ((part (make-string (- end start))))
      (%copy-chars! part 0 text start end)
      part)))

(define (string-copy text . range) (apply substring text (if (null? range) (list 0) range)))

(define (string-append . texts)
  (let ((whole (make-string (fold-left (lambda (sum text) (+ sum (string-length text))) 0 texts))))
    (fold-left (lambda (at text) (%copy-chars! whole at text 0 (string-length text))) 0 texts)
    whole))

;; Negative if `a` comes first, and zero if they are equal.
(define (%string-compare a b)
  (let loop ((i 0))
    (cond ((or (= i (string-length a)) (= i (string-length b))) (%- (string-length a) (string-length b)))
          ((eq? (string-ref a i) (string-ref b i)) (loop (%+ i 1)))
          (else (%char-compare (string-ref a i) (string-ref b i))))))

(%define-orders %string-compare
  (string=? string=?/2 =) (string<? string<?/2 <) (string>? string>?/2 >)
  (string<=? string<=?/2 <=) (string>=? string>=?/2 >=))

;;; A symbol is a record of its name. They are kept in lists, by hash.

(define %symbols #f)

(define (symbol->string symbol)
  (%check (symbol? symbol) "symbol->string: expected a symbol, got" symbol)
  (%load symbol %record 1))

(define (string->symbol name)
  (unless %symbols (set! %symbols (make-vector 4093 '())))
  (let ((hash (do ((i 0 (%+ i 1))
                   (hash 0 (%remainder (%+ (%* hash 31) (%char->fixnum (string-ref name i))) 4093)))
                  ((= i (string-length name)) hash))))
    (let loop ((rest (vector-ref %symbols hash)))
      (cond ((null? rest)
             (let ((symbol (%new %record (%symbol) (substring name 0))))
               (vector-set! %symbols hash (cons symbol (vector-ref %symbols hash)))
               symbol))
            ((string=? name (symbol->string (car rest))) (car rest))
            (else (loop (cdr rest)))))))
